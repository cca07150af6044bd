# Node.js with npm, pnpm and Yarn, and a compiler for native modules.

# Debian 12 ends at Node.js 18, and 13's needs its C library. Half an upgrade would leave later
# packages uninstallable, so the whole system moves.
echo "Moving to Debian 13"
source=$(debian_source trixie)
rm -f /etc/apt/sources.list.d/*
echo "$source" >/etc/apt/sources.list
apt-get update -qq
apt-get dist-upgrade -y -q --no-install-recommends --auto-remove -o Dpkg::Use-Pty=0
/usr/bin/python3 -m venv --clear /opt/venv
/opt/venv/bin/pip install -q pytest

echo "Installing Node.js"
install_packages nodejs libnode-dev node-corepack g++
HOME=/tmp/home corepack npm@11 install --global --prefix /usr/local npm@11 pnpm@10 yarn@1
rm -rf /tmp/home /tmp/node-compile-cache

chown -R agent:agent /opt/venv /home/agent
keep_path "$image_path"
