# The target `benchmark` is all that tests/bench/run needs. Its programs are for this machine only.
add_executable(bench_floor floor.c)
target_compile_options(bench_floor PRIVATE -O2 -march=native -ffp-contract=fast)
target_link_libraries(bench_floor pthread)

add_executable(library_steps library_steps.c)
target_link_libraries(library_steps shoal::shoal)

add_library(mkl_any_vendor MODULE mkl_any_vendor.c)
set_target_properties(mkl_any_vendor PROPERTIES C_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

add_custom_target(benchmark DEPENDS shoal shoal-grpc bench_floor library_steps mkl_any_vendor)
