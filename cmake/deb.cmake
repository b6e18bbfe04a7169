# One Debian package with the library and its headers. The "deb" preset builds it.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT unknown CACHE STRING "The maintainer that the .deb names")
set(CPACK_PACKAGE_DESCRIPTION
  "The spool library, with its headers, its CMake and pkg-config files and a
starter project.")
set(CPACK_DEBIAN_PACKAGE_NAME libspool-dev)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)

set(depends "libfmt-dev (>= ${fmt_major})" "libfmt-dev (<< ${next_fmt_major})")
if(is_static)
  list(APPEND depends "libhwy-dev (>= 1.0)" libminizip-dev libutf8proc-dev pkg-config zlib1g-dev)
  if(has_libdw)
    list(APPEND depends libdw-dev)
  endif()
else()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)  # which also runs ldconfig on install
endif()
list(JOIN depends ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libopenblas0-pthread)

# Code from these packages' headers is compiled into the library, so their notices go with it.
set(compiled_in libeigen3-dev libfmt-dev libhwy-dev nlohmann-json3-dev)
if(has_onnx)
  list(APPEND compiled_in libprotozero-dev)
endif()
foreach(package ${compiled_in})
  install(FILES /usr/share/doc/${package}/copyright OPTIONAL RENAME ${package}.copyright
    DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/${CPACK_DEBIAN_PACKAGE_NAME})
endforeach()

include(CPack)
