cmake_minimum_required(VERSION 3.25)
project(shoal VERSION 0.1.0 LANGUAGES C DESCRIPTION "Tensors on an MPI cluster, as on one device")

set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")

# Another project that fetches this one gets the server only if the machine is plainly set up for it.
find_program(LLVM_CONFIG llvm-config-19)
find_program(SHOAL_MPIRUN mpirun)
set(wants_server OFF)
if(PROJECT_IS_TOP_LEVEL OR (LLVM_CONFIG AND SHOAL_MPIRUN))
  set(wants_server ON)
endif()

option(SHOAL_SERVER "Build the shoal command, which needs MPI and LLVM" ${wants_server})
option(SHOAL_TESTS "Build the Check suites" OFF)
option(SHOAL_WERROR "Treat warnings as errors" OFF)
option(SHOAL_FUZZ "Build for libFuzzer, with clang" OFF)
option(SHOAL_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

add_compile_definitions(_GNU_SOURCE SHOAL_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes
                    -Wno-missing-field-initializers -ffp-contract=off -ftree-vectorize)
add_link_options(LINKER:--build-id) # which the workers compare
if(SHOAL_WERROR)
  add_compile_options(-Werror)
endif()
if(SHOAL_SANITIZE)
  add_compile_options(-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()
if(SHOAL_FUZZ)
  # Only clang objects to adding 0 to NULL, as a loop over an empty list does.
  add_compile_options(-fsanitize=fuzzer-no-link -fno-sanitize=pointer-overflow)
endif()
include_directories(${PROJECT_SOURCE_DIR})

include(GNUInstallDirs)
include(cmake/client.cmake)
include(cmake/package.cmake)
if(NOT SHOAL_SERVER)
  return()
endif()

if(NOT LLVM_CONFIG OR NOT SHOAL_MPIRUN)
  message(FATAL_ERROR "The shoal command needs LLVM 19 and Open MPI, which deploy/quickstart "
                      "installs. For libshoal alone, add -DSHOAL_SERVER=OFF.")
endif()
include(cmake/dependencies.cmake)

# One library for each top folder, from all the sources below it but those that need gRPC.
function(shoal_layer folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.c)
  list(FILTER sources EXCLUDE REGEX "/cli/(main|launch/preload)\\.c$")
  list(FILTER sources EXCLUDE REGEX "/(common/rpc|master/services|cli/network)/")
  add_library(shoal_${folder} STATIC ${sources})
  target_link_libraries(shoal_${folder} PUBLIC ${ARGN})
endfunction()

function(shoal_layer_with_grpc name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.c)
  add_library(shoal_${name} STATIC ${sources})
  target_link_libraries(shoal_${name} PUBLIC ${ARGN})
endfunction()

shoal_layer(common shoal_protos PkgConfig::GLIB PkgConfig::XXHASH PkgConfig::ISAL
            PkgConfig::ZLIB ${CSV_LIBRARY} stdc++ m)
shoal_layer(worker shoal_common PkgConfig::MPI llvm Threads::Threads)
shoal_layer(master shoal_common shoal_worker PkgConfig::CJSON PkgConfig::PCRE2 PkgConfig::SODIUM
            ${FARMHASH_LIBRARY})
shoal_layer(cli shoal_master)
include(cmake/launcher.cmake)

# Alone of the C code, these may fuse a multiplication with an addition.
set_source_files_properties(worker/cpu/triangles/float32.c worker/cpu/triangles/float64.c PROPERTIES
                            COMPILE_OPTIONS "-ffp-contract=fast;-fno-math-errno")

# The page of `plan --html`, which plan_html.c embeds.
set(page ${PROJECT_SOURCE_DIR}/master/report/plan_page/page)
set_source_files_properties(master/report/plan_html.c PROPERTIES
                            OBJECT_DEPENDS "${page}.html;${page}.css;${page}.js"
                            COMPILE_DEFINITIONS SHOAL_PAGE="${page}")

add_executable(shoal cli/main.c)
target_link_libraries(shoal shoal_cli)

# Loading gRPC takes as long as a small job, so `shoal` leaves the commands that need it to a second
# program beside it.
shoal_layer_with_grpc(rpc common/rpc shoal_common ${GRPC_LIBRARY} ${GPR_LIBRARY} PkgConfig::SODIUM)
shoal_layer_with_grpc(services master/services shoal_rpc shoal_master)
file(GLOB network_commands CONFIGURE_DEPENDS cli/network/*.c)
add_executable(shoal-grpc cli/main.c ${network_commands})
target_link_libraries(shoal-grpc shoal_cli shoal_services)

install(TARGETS shoal shoal-grpc COMPONENT server)
shoal_document(man/man1/shoal.1 command_page.cmake shoal -DPROGRAM=$<TARGET_FILE:shoal>)
install(FILES ${PROJECT_BINARY_DIR}/man/man1/shoal.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1
        COMPONENT server)
if(NOT PROJECT_IS_TOP_LEVEL)
  add_dependencies(libshoal shoal shoal-grpc) # for its private clusters
endif()

add_executable(new_strings EXCLUDE_FROM_ALL tests/bench/new_strings.c)
target_link_libraries(new_strings shoal_cli)
add_dependencies(new_strings shoal)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(tests/bench EXCLUDE_FROM_ALL)
endif()

if(SHOAL_TESTS)
  enable_testing()
  add_subdirectory(tests/cuda)
  add_subdirectory(tests/unit)
  add_subdirectory(tests/fuzz)
  add_subdirectory(tests/client)
  add_executable(many_clients tests/bench/many_clients.c)
  target_link_libraries(many_clients shoal_rpc)
  add_dependencies(many_clients shoal shoal-grpc)
endif()
