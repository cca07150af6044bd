"""Go and Rust projects."""

from pathlib import Path

from dshd.config.recognise.proposal import Proposal, toml_of


def recognise_go(folder: Path) -> Proposal | None:
    if not (folder / "go.mod").is_file():
        return None
    # This fills the build cache, and runs no test.
    setup = ["go mod download", "(go test -exec true ./... || true)"]
    return Proposal("Go", "go", "go test ./...", setup, image="go")


def recognise_rust(folder: Path) -> Proposal | None:
    if not (folder / "Cargo.toml").is_file():
        return None
    test = "cargo test" + (" --workspace" if "workspace" in toml_of(folder / "Cargo.toml") else "")
    # The dependencies are compiled once. Code that does not compile may be the very task.
    setup = ["cargo fetch", f"({test} --no-run || true)"]
    return Proposal("Rust", "Cargo", f"{test} --no-fail-fast", setup, image="rust")
