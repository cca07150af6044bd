# Go, and a C compiler for cgo and the race detector.

echo "Installing Go"
# Go depends on nothing else from that release, and apt takes from backports only when told to.
debian_source trixie-backports >/etc/apt/sources.list.d/go.list
apt-get update -qq
newest=$(apt-cache pkgnames golang-1. | grep -E '^golang-1\.[0-9]+-go$' | sort -V | tail -n 1)
install_packages "$newest/trixie-backports" "${newest%-go}-src/trixie-backports" gcc libc6-dev
rm /etc/apt/sources.list.d/go.list
version=${newest#golang-}
ln -s "/usr/lib/go-${version%-go}"/bin/* /usr/local/bin/
keep_path "$image_path"
