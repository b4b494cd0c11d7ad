# shellcheck shell=sh
# Sourced by tests/run, tests/bench/run, .ci/run and packaging/demo, in the repository's root.

umask 022
# shellcheck disable=SC2034 # for the scripts that source this
python=/usr/bin/python3 # the one that sees Debian's modules
export PYTHONDONTWRITEBYTECODE=1
export PYTHONPATH="$PWD/tests"

# need_packages NAME...: installs those of these Debian packages that are missing.
need_packages() {
	if ! command -v apt-get >/dev/null; then
		echo "This is not Debian, so make sure that you have the equivalents of: $*" >&2
		return
	fi
	missing=
	for package; do
		[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
			missing="$missing $package"
	done
	[ -n "$missing" ] || return 0
	echo "Installing$missing"
	set -- env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Dpkg::Use-Pty=0
	[ "$(id -u)" -eq 0 ] || set -- sudo "$@"
	"$@" update
	# shellcheck disable=SC2086 # a list of words
	"$@" install -y --no-install-recommends $missing >/dev/null
}

# from_conda FOLDER PACKAGE...: installs them into build/tools/FOLDER, or says how to.
from_conda() {
	prefix=$PWD/build/tools/$1
	shift
	[ "$(cat "$prefix/.complete" 2>/dev/null)" != "$*" ] || return 0
	if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
		echo "Missing: $*. Install micromamba, mamba or conda to get it from" \
			"conda-forge; a program may also be put on PATH. What needs it is skipped." >&2
		return
	fi
	need_packages ca-certificates
	echo "Installing $* from conda-forge"
	rm -rf "$prefix"
	if said=$("$conda" create -y -p "$prefix" --override-channels -c conda-forge "$@" 2>&1); then
		echo "$*" >"$prefix/.complete"
	else
		rm -rf "$prefix"
		printf '%s\n' "$said" "Missing: $*, which did not install. What needs it is skipped." >&2
	fi
}

# need_program PROGRAM PACKAGE: from PATH, or else from conda-forge.
need_program() {
	command -v "$1" >/dev/null && return
	from_conda "$1" "$2"
	PATH=$PATH:$PWD/build/tools/$1/bin
}

need_test_tools() {
	need_program aws awscli
	need_program terraform terraform
	need_program tofu opentofu
	need_program minio minio-server
	need_program terragrunt terragrunt
	need_program conftest conftest
	need_program vault vault
	need_program act act
	need_program actionlint actionlint
	need_program jq jq
	from_conda terraform-newest terraform
	from_conda terraform-1.9.8 terraform=1.9.8
	from_conda providers terraform-provider-archive terraform-provider-external \
		terraform-provider-local terraform-provider-random terraform-provider-vault
	from_conda provider-aws terraform-provider-aws # 1.3 GB, so kept out of the other tests' mirrors
	from_conda moto moto
	from_conda kubernetes kubernetes-server kubernetes-client etcd
}

# build FOLDER [MESON OPTION...]
build() {
	folder=$1
	shift
	need_packages gcc libc6-dev meson ninja-build pkg-config ca-certificates curl \
		libcmocka-dev libcurl4-openssl-dev libexpat1-dev libjansson-dev libjwt-dev \
		libmsgpack-dev libprotobuf-c-dev libssl-dev libyajl-dev libzip-dev \
		protobuf-c-compiler python3-cryptography zlib1g-dev
	echo "Building in $folder"
	mkdir -p "$folder"
	[ ! -e "$folder/build.ninja" ] || set -- --reconfigure "$@"
	if ! { meson setup "$@" "$folder" && ninja -C "$folder"; } >"$folder/log" 2>&1; then
		cat "$folder/log" >&2
		return 1
	fi
}
