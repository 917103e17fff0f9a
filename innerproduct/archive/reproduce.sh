#!/bin/sh
# Installs this archive's code in an environment of its own, and measures everything again.
# Options go on to `innerproduct verify`. PYTHON names the Python to use.
set -eu
here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
environment=$here/@ENVIRONMENT@
pandoc=@PANDOC@ # the version that made the report, if it is an article

# 1 would mean that a number differs.
stop() {
    echo "Error: $1" >&2
    exit 2
}
install() {
    "$environment/bin/python" -m pip install --disable-pip-version-check --no-compile "$@" >&2
}

python=
for candidate in ${PYTHON:+"$PYTHON"} python@PYTHON@ python3 python; do
    if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
        python=$candidate
        break
    fi
    [ -z "${PYTHON:-}" ] || break
done
[ -n "$python" ] || stop "Python 3.11 or later is needed. Name it, as in: PYTHON=python3.11 sh reproduce.sh"

unset PYTHONPATH PYTHONHOME
if [ ! -f "$environment/installed" ]; then
    "$python" -m venv --clear "$environment" || stop "$python cannot make a virtual environment in $here."
    if ! install -r "$here/requirements.txt" "$here/source"; then
        echo "The recorded versions cannot be installed here, so the nearest that can are tried." >&2
        sed 's/==.*//' "$here/requirements.txt" >"$environment/unpinned.txt"
        install -r "$environment/unpinned.txt" "$here/source" || stop "the packages could not be installed."
    fi
    touch "$environment/installed"
fi
has_pandoc='from innerproduct.report.article import pandoc; pandoc.version()'
if [ -n "$pandoc" ] && ! "$environment/bin/python" -P -c "$has_pandoc" 2>/dev/null; then
    echo "The article was made with Pandoc $pandoc, and this machine has none that will do." >&2
    install pypandoc-binary || stop "Pandoc could not be installed."
    (cd "$environment/bin" && ln -sf ../lib/*/site-packages/pypandoc/files/pandoc .)
fi
command='import sys, innerproduct.cli; sys.exit(innerproduct.cli.main())'
exec "$environment/bin/python" -P -c "$command" verify "$here" --rerun --trust-archive "$@"
