# Each test_NAME.c here is a Check suite that every rank runs, in each of the ways below.
find_program(MPIRUN mpirun REQUIRED)
set(launch ${MPIRUN} --allow-run-as-root --oversubscribe --bind-to none --timeout 100
           --mca plm isolated --mca oob_tcp_if_include lo --mca btl_tcp_if_include lo)

# The launcher's library keeps Open MPI's listeners on loopback. Open MPI never frees some memory,
# so leaks are sought only in the run without it.
set(environment CK_FORK=no LD_PRELOAD=${preload}
                ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0)

function(add_way suite way ranks transport)
  set(name ${suite}_${way}_${ranks})
  add_test(NAME ${name} COMMAND ${launch} -n ${ranks} --mca btl self,${transport}
                                $<TARGET_FILE:${suite}>)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment};${ARGN}")
endfunction()

file(GLOB suites CONFIGURE_DEPENDS test_*.c)
foreach(source ${suites})
  cmake_path(GET source STEM suite)
  add_executable(${suite} ${source})
  target_link_libraries(${suite} test_support)
  add_dependencies(${suite} shoal_preload)
  add_test(NAME ${suite} COMMAND ${suite})
  set_tests_properties(${suite} PROPERTIES ENVIRONMENT CK_FORK=no)
  add_way(${suite} window 1 vader)
  foreach(ranks 2 3 7)
    add_way(${suite} window ${ranks} vader)
    add_way(${suite} tcp ${ranks} tcp SHOAL_WINDOW=0)
  endforeach()
endforeach()

# Hosts of 2 + 2, 2 + 1 and 3 + 3 + 1 ranks, which share memory within and use TCP between.
add_way(test_collectives hosts 4 tcp TEST_RANKS_PER_HOST=2)
add_way(test_collectives hosts 3 tcp TEST_RANKS_PER_HOST=2)
add_way(test_collectives hosts 7 tcp TEST_RANKS_PER_HOST=3)
