# Builds the viewer's page, style and script into the library as one string.

foreach(part page.html viewer.css viewer.js)
  set(file ${PROJECT_SOURCE_DIR}/debug/viewer/${part})
  string(MAKE_C_IDENTIFIER ${part} variable)
  file(READ ${file} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endforeach()
string(CONFIGURE "${page_html}" page @ONLY)
file(CONFIGURE OUTPUT ${SPOOL_INCLUDE_DIR}/spool_viewer.inc CONTENT [[R"page(@page@)page"]] @ONLY)
