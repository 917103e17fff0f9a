#!/usr/bin/env bash
# Put each program that the tests drive, and that this machine lacks, into the virtual environment given. It needs no
# root, and changes nothing outside that folder.
set -euo pipefail
venv=$(cd "$1" && pwd)
home=$venv/programs root=$venv/programs/debian
PATH=$venv/bin:$PATH

has() { for name; do command -v "$name" >/dev/null && return; done; return 1; }

# launcher NAME PROGRAM [VARIABLE=VALUE]...
launcher() {
  local libraries=("$root"/usr/lib/*-linux-*/{,pulseaudio} "$root"/lib/*-linux-*)
  local settings=("LD_LIBRARY_PATH=$(IFS=:; echo "${libraries[*]}")" "FONTCONFIG_FILE=$home/fonts.conf" "${@:3}")
  printf '#!/usr/bin/env bash\nexec env %s"$@"\n' "$(printf '%q ' "${settings[@]}" "$2")" >"$venv/bin/$1"
  chmod +x "$venv/bin/$1"
}

# Debian's packages, with those that they need and the machine lacks, unpacked and not installed.
unpack() {
  if ! has apt-get; then
    echo "The tests need $*. Install their equivalents with your system's package manager." >&2
    exit 1
  fi
  local apt=(apt-get -qq -o "Dir::State::Lists=$home/apt/lists" -o "Dir::Cache=$home/apt" -o Debug::NoLocking=1
    -o "APT::Sandbox::User=$(id -un)")
  mkdir -p "$home"/apt/{lists,archives}/partial "$root"
  "${apt[@]}" update
  "${apt[@]}" install --download-only --reinstall --no-install-recommends "$@" fonts-dejavu-core
  for package in "$home"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  rm -r "$home/apt"
  echo '<fontconfig><dir prefix="relative">debian/usr/share/fonts</dir><include ignore_missing="yes">/etc/fonts/fonts.conf</include>
    <include prefix="relative" ignore_missing="yes">debian/usr/share/fontconfig/conf.avail/60-latin.conf</include></fontconfig>' >"$home/fonts.conf"
}

packages=()
has chromium chromium-browser google-chrome || packages+=(chromium)
has firefox-esr firefox || packages+=(firefox-esr)
has pdflatex || packages+=(texlive-latex-base)
[ -z "${packages[*]-}" ] || unpack "${packages[@]}"

for package in ${packages[*]-}; do
  case $package in
    chromium) launcher chromium "$root/usr/lib/chromium/chromium" ;;
    firefox-esr) launcher firefox-esr "$root/usr/lib/firefox-esr/firefox-esr" ;;
    texlive-latex-base)
      # What Debian's installer would do: say where TeX's files are, and make its font map and its two formats.
      tex=$root/usr/share/texlive/texmf-dist
      places=("TEXMFCNF=$tex/web2c" "TEXMF={$home/tex,$tex}" "TEXMFVAR=$home/tex" "PATH=$root/usr/bin:/usr/bin:/bin")
      launcher pdflatex "$root/usr/bin/pdflatex" "${places[@]}"
      launcher mf "$root/usr/bin/mf-nowin" "${places[@]}"
      mkdir -p "$home"/tex/{web2c,fonts/map,tex/generic}
      cat "$tex"/fonts/map/dvips/amsfonts/*.map >"$home/tex/fonts/map/pdftex.map"
      echo "english hyphen.tex" >"$home/tex/tex/generic/language.dat"
      (cd "$home/tex/web2c" && pdflatex -ini -etex pdflatex.ini && mf -ini mf.ini) </dev/null >/dev/null
      ;;
  esac
done

# Debian's Pandoc is too old, so this is conda-forge's. rattler is the library under conda's own newer tools.
if ! pandoc --version 2>/dev/null | grep -E '^pandoc (3\.([89]|[1-9][0-9])|[4-9])' >/dev/null; then
  python - "$home" <<'PYTHON'
import asyncio, sys
import rattler

async def install(home):
    gateway = rattler.Gateway(cache_dir=f"{home}/conda-cache")
    records = await rattler.solve(["conda-forge"], ["pandoc >=3.8,<4"], gateway, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, f"{home}/conda", cache_dir=f"{home}/conda-cache", show_progress=False)

asyncio.run(install(sys.argv[1]))
PYTHON
  rm -r "$home/conda-cache"
  ln -sf "$home/conda/bin/pandoc" "$venv/bin/pandoc"
fi
