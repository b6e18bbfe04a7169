#!/bin/sh
# download.sh SCRIPT MODEL: fetches the model from a folder, through a curl that breaks off once.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cat >"$work/curl" <<'END'
#!/bin/sh
for argument; do
  [ "${previous-}" != --output ] || output=$argument
  previous=$argument
done
file=$MODEL/${argument##*/}
if [ -z "${output-}" ]; then
  [ -f "$file" ] || exec printf '\r\n404'
  exec printf 'ETag: "1"\r\nContent-Length: %s\r\n\r\n200' "$(stat -c %s "$file")"
fi
if [ -f "$output" ]; then
  echo "goes on after $(stat -c %s "$output") bytes" >&2
  exec tail -c +101 "$file" >>"$output"
fi
case $file in
  *00002-of*) head -c 100 "$file" >"$output" && exit 18 ;;
  *) cp "$file" "$output" ;;
esac
END
chmod +x "$work/curl"
export PATH="$work:$PATH" MODEL="$2" SPOOL_MODELS_DIR="$work/models"

! "$1" 'some/../name' || exit 1
! "$1" some/name || exit 1
[ -z "$(ls "$work/models")" ]
folder=$("$1" some/name)
diff -r --exclude='answers.*' --exclude='tokens.*' "$2" "$folder"
[ "$(MODEL=nowhere "$1" some/name)" = "$folder" ]
echo "the same files"
