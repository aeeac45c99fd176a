# Each test_NAME.c is one Check suite and one program. See suite.h.
pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)

file(GLOB_RECURSE helpers CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${helpers})
target_link_libraries(test_support PUBLIC shoal_master PkgConfig::CHECK)

file(GLOB suites CONFIGURE_DEPENDS test_*.c)
foreach(source ${suites})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} test_support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
target_link_libraries(test_shortcut shoal_rpc)

add_subdirectory(mpi)
