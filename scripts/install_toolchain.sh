#!/usr/bin/env bash
# Usage: install_toolchain.sh PREFIX
# Installs GCC 16 and CMake 4.4 from conda-forge into PREFIX, for an x86-64 Debian 12, which packages neither. Requires
# micromamba. Afterwards, put PREFIX/bin first on PATH.
set -euo pipefail

prefix=$(realpath --canonicalize-missing "${1:?usage: install_toolchain.sh PREFIX}")
multiarch=x86_64-linux-gnu

# Separate environments keep CMake's own OpenSSL and zlib out of the compiler's library search path.
micromamba create --yes --quiet --prefix "$prefix/gcc" --channel conda-forge gxx_impl_linux-64=16
micromamba create --yes --quiet --prefix "$prefix/cmake" --channel conda-forge cmake=4.4

# conda-forge's specs file adds an RPATH into the environment to every program.
rm "$prefix"/gcc/lib/gcc/*/*/specs

mkdir -p "$prefix/bin"
ln -sf "$prefix"/cmake/bin/{cmake,cpack,ctest} "$prefix/bin/"
# Compiles against Debian's headers and libraries instead of conda-forge's sysroot.
cat >"$prefix/bin/g++" <<SCRIPT
#!/bin/sh
exec "$prefix/gcc/bin/x86_64-conda-linux-gnu-g++" --sysroot=/ -B/usr/lib/$multiarch -idirafter /usr/include/$multiarch "\$@"
SCRIPT
chmod +x "$prefix/bin/g++"
ln -sf g++ "$prefix/bin/c++"
