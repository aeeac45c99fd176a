# libshoal and the examples, which need neither MPI nor LLVM.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(GLIB REQUIRED IMPORTED_TARGET glib-2.0)
pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
# Not through pkg-config, which takes many seconds to expand gRPC's dependencies.
find_library(GRPC_LIBRARY grpc REQUIRED)
find_library(GPR_LIBRARY gpr REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/protos.cmake)

file(GLOB library_sources CONFIGURE_DEPENDS client/*.c)
foreach(name base/arena base/data_root base/error base/memory formats/protobuf formats/whole_file
             rpc/call rpc/client rpc/message rpc/shortcut rpc/stream rpc/transport
             tensor/dtype tensor/shape)
  list(APPEND library_sources ${PROJECT_SOURCE_DIR}/common/${name}.c)
endforeach()
file(RELATIVE_PATH library_to_programs ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})

# Builds the library's sources into a target. The tests do so under sanitizers too.
function(shoal_library_sources target)
  target_sources(${target} PRIVATE ${library_sources})
  target_compile_definitions(${target} PRIVATE SHOAL_LIBRARY_TO_PROGRAMS="${library_to_programs}")
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/client>)
  target_link_libraries(${target} PRIVATE shoal_protos PkgConfig::GLIB ${GRPC_LIBRARY}
                                          ${GPR_LIBRARY} Threads::Threads m)
endfunction()

add_library(libshoal SHARED)
add_library(shoal::shoal ALIAS libshoal)
shoal_library_sources(libshoal)
set(exports ${PROJECT_SOURCE_DIR}/client/exports.map)
set_target_properties(libshoal PROPERTIES OUTPUT_NAME shoal EXPORT_NAME shoal LINK_DEPENDS ${exports}
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_compile_options(libshoal PRIVATE -ffunction-sections -fno-semantic-interposition)
# It stays loaded, since its threads and gRPC's outlive a dlclose.
target_link_options(libshoal PRIVATE
                    LINKER:--version-script=${exports},--gc-sections,--no-undefined,-z,nodelete)

if(PROJECT_IS_TOP_LEVEL)
  file(GLOB examples CONFIGURE_DEPENDS examples/*.c)
  foreach(source ${examples})
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    target_link_libraries(${name} shoal::shoal)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
  endforeach()
endif()
