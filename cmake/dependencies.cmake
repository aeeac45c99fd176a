# What the server needs beyond libshoal.
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(ISAL REQUIRED IMPORTED_TARGET libisal) # CRC32C
pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium) # SipHash
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
find_library(FARMHASH_LIBRARY libfarmhash.a REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(CJSON REQUIRED IMPORTED_TARGET libcjson)
pkg_check_modules(MPI REQUIRED IMPORTED_TARGET ompi-c)

# LLVM is linked statically: loading its shared library would take longer than a small job.
function(ask_llvm variable)
  execute_process(COMMAND ${LLVM_CONFIG} --link-static ${ARGN} OUTPUT_VARIABLE answer
                  COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()
ask_llvm(llvm_headers --includedir)
ask_llvm(llvm_libraries --libfiles orcjit native nvptx)
add_library(llvm INTERFACE)
target_include_directories(llvm SYSTEM INTERFACE ${llvm_headers})
target_link_libraries(llvm INTERFACE ${llvm_libraries} stdc++ z zstd m)
target_link_options(llvm INTERFACE -fuse-ld=gold LINKER:--gc-sections)
