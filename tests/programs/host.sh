#!/bin/bash
# host.sh CASE SUBJECT PLUGIN BLAS_FOLDER. The status 77 means that this machine cannot run the case.
set -eux
subject=$2
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
unset SPOOL_NUM_THREADS OMP_NUM_THREADS

case $1 in
  memory_limit)
    (ulimit -v 150000 && SPOOL_NUM_THREADS=4 "$subject" compute)
    (ulimit -d 150000 && SPOOL_NUM_THREADS=4 "$subject" compute)
    ;;
  unload) "$subject" unload "$3" ;;
  list) "$subject" list | grep "not enough memory" ;;
  plugins)
    for i in 1 2 3 4 5 6; do cp "$3" "$i.so"; done
    "$subject" load ./*.so
    ;;
  openmp) "$subject" openmp ;;
  serial_blas) BLAS_BUILD=0 LD_LIBRARY_PATH=$4 "$subject" compute | grep "OpenBLAS on none" ;;
  openmp_blas) BLAS_BUILD=2 LD_LIBRARY_PATH=$4 "$subject" compute | grep "OpenBLAS on none" ;;
  threads)
    OMP_NUM_THREADS=5,2 "$subject" compute | grep " 5 threads"
    test "$(OMP_PROC_BIND=true "$subject" compute)" = "$("$subject" compute)"
    OMP_NUM_THREADS=5 SPOOL_NUM_THREADS=3 "$subject" compute | grep " 3 threads"
    ;;
  access_list)
    echo old >file
    { setfacl -m u:12345:rw,g::- file && setfattr -n user.note -v kept file; } || exit 77
    echo old >plain
    setfacl -d -m u:54321:rw .
    before=$(getfacl file plain && getfattr -d file plain)
    "$subject" save file plain
    test "$(getfacl file plain && getfattr -d file plain)" = "$before"
    ;;
  mounted_file)
    echo old >file
    touch mounted
    unshare -rm mount --bind file mounted || exit 77
    # shellcheck disable=SC2016
    unshare -rm sh -c 'mount --bind file mounted && ! "$0" save mounted 2>errors' "$subject"
    grep "Mount its folder" errors
    test "$(cat file)" = old
    test "$(find . -type f | wc -l)" = 3
    ;;
esac
