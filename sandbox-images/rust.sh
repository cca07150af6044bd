# Rust with Cargo, Clippy and rustfmt, and what crates commonly link with.

echo "Installing Rust"
# Debian keeps the "-web" toolchain current, to build browsers with.
install_packages rustc-web cargo-web rustfmt-web rust-web-clippy gcc libc6-dev libssl-dev pkg-config
keep_path "$image_path"
