cmake_minimum_required(VERSION 3.25)
project(shoal VERSION 0.1.0 LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")

option(SHOAL_TESTS "Build the Check suites" OFF)
option(SHOAL_WERROR "Treat warnings as errors" OFF)
option(SHOAL_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

add_compile_definitions(_GNU_SOURCE SHOAL_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes
                    -Wno-missing-field-initializers -ffp-contract=off -ftree-vectorize)
if(SHOAL_WERROR)
  add_compile_options(-Werror)
endif()
if(SHOAL_SANITIZE)
  add_compile_options(-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()
include_directories(${PROJECT_SOURCE_DIR})

include(cmake/dependencies.cmake)
include(cmake/protos.cmake)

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

shoal_layer(common shoal_protos PkgConfig::GLIB PkgConfig::XXHASH PkgConfig::ISAL m)
shoal_layer(worker shoal_common PkgConfig::MPI llvm onednn Threads::Threads)
shoal_layer(master shoal_common shoal_worker PkgConfig::CJSON PkgConfig::PCRE2 PkgConfig::SODIUM
            ${FARMHASH_LIBRARY})
shoal_layer(cli shoal_master)
include(cmake/launcher.cmake)

add_executable(shoal cli/main.c)
target_link_libraries(shoal shoal_cli)

# Loading gRPC takes as long as a small job, so `shoal` leaves the commands that need it to a second
# program beside it.
shoal_layer_with_grpc(rpc common/rpc shoal_common ${GRPC_LIBRARY} ${GPR_LIBRARY} PkgConfig::SODIUM)
shoal_layer_with_grpc(services master/services shoal_rpc shoal_master)
file(GLOB network_commands CONFIGURE_DEPENDS cli/network/*.c)
add_executable(shoal-grpc cli/main.c ${network_commands})
target_link_libraries(shoal-grpc shoal_cli shoal_services)

if(SHOAL_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
  add_executable(many_clients tests/bench/many_clients.c)
  target_link_libraries(many_clients shoal_rpc)
  add_dependencies(many_clients shoal shoal-grpc)
endif()
