# Programs that run under mpirun. Each test_NAME.c is a Check suite, run in each of the ways below.
find_program(MPIRUN mpirun REQUIRED)

# The launcher's library keeps Open MPI's listeners on loopback. Open MPI never frees some memory,
# so leaks are sought only in the runs without it.
# The path is relative, since LD_PRELOAD would split the build folder's at a space.
cmake_path(RELATIVE_PATH preload BASE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(environment CK_FORK=no LD_PRELOAD=${preload}
                ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0)
set(way_window --mca btl self,vader)
set(way_tcp --mca btl self,tcp -x SHOAL_WINDOW=0)
# Hosts of two or three ranks, which share memory within and use TCP between.
set(way_pairs --mca btl self,tcp -x TEST_RANKS_PER_HOST=2)
set(way_triples --mca btl self,tcp -x TEST_RANKS_PER_HOST=3)

# Adds the test NAME_WAY_RANKS. Further arguments go to the program.
function(add_mpi_test name program way ranks)
  set(test ${name}_${way}_${ranks})
  add_test(NAME ${test}
           COMMAND ${MPIRUN} -n ${ranks} --allow-run-as-root --oversubscribe --bind-to none
                   --timeout 100 --mca plm isolated
                   --mca oob_tcp_if_include lo --mca btl_tcp_if_include lo ${way_${way}}
                   $<TARGET_FILE:${program}> ${ARGN})
  # Jobs that start together race for Open MPI's session folder.
  set_tests_properties(${test} PROPERTIES ENVIRONMENT "${environment}" RESOURCE_LOCK mpirun)
endfunction()

function(add_mpi_program name)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} ${ARGN})
  add_dependencies(${name} shoal_preload)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS test_*.c)
foreach(source ${suites})
  cmake_path(GET source STEM suite)
  add_mpi_program(${suite} test_support)
  add_test(NAME ${suite} COMMAND ${suite})
  set_tests_properties(${suite} PROPERTIES ENVIRONMENT CK_FORK=no)
  add_mpi_test(${suite} ${suite} window 1)
  foreach(ranks 2 3 7)
    add_mpi_test(${suite} ${suite} window ${ranks})
    add_mpi_test(${suite} ${suite} tcp ${ranks})
  endforeach()
endforeach()
add_mpi_test(test_collectives test_collectives pairs 3)
add_mpi_test(test_collectives test_collectives pairs 4)
add_mpi_test(test_collectives test_collectives triples 7)
add_mpi_test(test_collectives test_collectives window 6)
add_mpi_test(test_collectives test_collectives tcp 4)
add_mpi_test(test_workers test_workers window 4)

# The eager suite, whose parts are in a folder. On several workers it splits all that it can.
add_mpi_program(eager_suite test_support)
file(GLOB eager_parts CONFIGURE_DEPENDS eager/*.c)
target_sources(eager_suite PRIVATE ${eager_parts})
block()
  list(APPEND environment XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR}/cache)
  add_test(NAME eager COMMAND eager_suite)
  set_tests_properties(eager PROPERTIES ENVIRONMENT
                       "CK_FORK=no;XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR}/cache")
  list(APPEND environment SHOAL_SEEDS=6:2)
  add_mpi_test(eager eager_suite window 3)
endblock()

add_mpi_program(stall shoal_worker)
function(add_scene scene way ranks expected)
  add_mpi_test(watchdog_${scene} stall ${way} ${ranks} ${scene})
  set_tests_properties(watchdog_${scene}_${way}_${ranks} PROPERTIES PASS_REGULAR_EXPRESSION
                       ${expected})
endfunction()
add_scene(block window 1 "worker 0 on .*node 'fifth', has made no progress")
foreach(way window tcp)
  add_scene(block ${way} 3 "worker 2 on .*node 'fifth', has made no progress")
  add_scene(deadlock ${way} 2 "waited for each other")
  add_scene(dawdle ${way} 3 "ended by itself")
endforeach()

# Random programs on the workers, each way with seeds of its own. Their kernels stay out of the
# user's cache. Further arguments go to the program.
add_mpi_program(random_programs test_support)
function(add_random name way ranks settings)
  list(APPEND environment XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR}/cache ${settings})
  add_mpi_test(random_${name} random_programs ${way} ${ranks} ${ARGN})
endfunction()
add_random(plain window 1 SHOAL_SEEDS=0:80 1 auto)
add_random(threads window 1 SHOAL_SEEDS=100:80 3 auto)
add_random(avx2 window 1 "SHOAL_SEEDS=200:80;SHOAL_VECTORS=avx2" 3 auto)
add_random(split window 3 SHOAL_SEEDS=300:80 1 always)
add_random(avx2 tcp 3 "SHOAL_SEEDS=400:40;SHOAL_VECTORS=avx2" 2 always)
add_random(pinned window 3 "SHOAL_SEEDS=500:50;SHOAL_PIN=1" 2 always)
add_random(pinned tcp 2 "SHOAL_SEEDS=600:30;SHOAL_PIN=1" 1 auto)
add_random(stages window 1 SHOAL_SEEDS=1000:80 2 random)
add_random(mesh window 4 SHOAL_SEEDS=700:40 2 random)
add_random(mesh pairs 4 SHOAL_SEEDS=800:20 1 random)
add_random(mesh tcp 6 SHOAL_SEEDS=900:10 1 random)

add_random(large window 1 "SHOAL_SEEDS=0:12;SHOAL_LARGE=1" 2 auto)

# The same on a GPU, or else on the stand-in, which has ptxas check some of the kernels.
set(cuda SHOAL_CUDA=1)
if(NOT EXISTS /dev/nvidiactl)
  list(APPEND cuda LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/stand_in SHOAL_PTX_WITH_IR=1)
  find_program(PTXAS ptxas PATHS /usr/local/cuda/bin)
  if(PTXAS)
    list(APPEND cuda SHOAL_PTXAS=${PTXAS})
  endif()
endif()
add_random(cuda window 1 "${cuda};SHOAL_SEEDS=700:40;SHOAL_GPU_SIZE=small" 1 auto)
add_random(cuda window 2 "${cuda};SHOAL_SEEDS=800:16" 1 always)
add_random(cuda_mesh window 4 "${cuda};SHOAL_SEEDS=900:8" 1 random)
add_random(cuda_large window 1 "${cuda};SHOAL_SEEDS=0:48;SHOAL_LARGE=1" 1 auto)

# The same bits from one worker, from two with threads, from three, and from any cuts on four.
function(add_reproducible device settings)
  foreach(ranks 1 2 3 4)
    math(EXPR threads "2 - ${ranks} % 2")
    set(policy always)
    if(ranks EQUAL 4)
      set(policy random)
    endif()
    add_random(${device}_digests window ${ranks} "${settings}" ${threads} ${policy}
               ${device}_${ranks})
    set_tests_properties(random_${device}_digests_window_${ranks} PROPERTIES FIXTURES_SETUP
                         ${device}_digests)
  endforeach()
  add_test(NAME random_${device}_reproducible COMMAND diff --from-file ${device}_1 ${device}_2
                                                      ${device}_3 ${device}_4)
  set_tests_properties(random_${device}_reproducible PROPERTIES FIXTURES_REQUIRED ${device}_digests)
endfunction()
add_reproducible(cpu SHOAL_SEEDS=0:40)
add_reproducible(cuda "${cuda};SHOAL_SEEDS=0:8")
