# The library that the launcher preloads into mpirun. cli/launch/mpirun.c embeds it.
add_library(shoal_preload MODULE cli/launch/preload.c)
target_compile_options(shoal_preload PRIVATE -fno-sanitize=all)
target_link_options(shoal_preload PRIVATE -fno-sanitize=all -s)
set(preload ${PROJECT_BINARY_DIR}/libshoal_preload.so)
set_source_files_properties(cli/launch/mpirun.c PROPERTIES OBJECT_DEPENDS ${preload}
                            COMPILE_DEFINITIONS SHOAL_PRELOAD="${preload}")
add_dependencies(shoal_cli shoal_preload)
