# Everything that cgc is built from, as imported targets. `tools/dev setup` installs it on Debian 12.
find_package(Threads REQUIRED)
find_package(Boost 1.81 REQUIRED)
find_library(CGC_BOOST_CONTEXT NAMES libboost_context.a REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_program(CGC_FLATC flatc REQUIRED)
find_path(CGC_FLATBUFFERS_INCLUDE flatbuffers/flatbuffers.h REQUIRED)
find_path(CGC_XXHASH_INCLUDE xxhash.h REQUIRED)

find_path(CGC_CUDA_ROOT include/nvrtc.h HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
          DOC "The CUDA 13 toolkit" REQUIRED)
add_library(cgc_cuda_headers INTERFACE)
target_include_directories(cgc_cuda_headers SYSTEM INTERFACE ${CGC_CUDA_ROOT}/include)

# LLVM's own CMake targets pull in the shared libLLVM, which can't share a process with another LLVM.
find_program(CGC_LLVM_CONFIG NAMES llvm-config-22 llvm-config HINTS /usr/lib/llvm-22/bin REQUIRED)
function(cgc_llvm_config variable)
    execute_process(COMMAND ${CGC_LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE text OUTPUT_STRIP_TRAILING_WHITESPACE
                    COMMAND_ERROR_IS_FATAL ANY)
    separate_arguments(text)
    set(${variable} ${text} PARENT_SCOPE)
endfunction()
cgc_llvm_config(CGC_LLVM_VERSION --version)
if(NOT CGC_LLVM_VERSION MATCHES "^22\\.")
    message(FATAL_ERROR "cgc needs LLVM 22, and ${CGC_LLVM_CONFIG} is ${CGC_LLVM_VERSION}. Set CGC_LLVM_CONFIG.")
endif()
cgc_llvm_config(llvm_include --includedir)
cgc_llvm_config(CGC_LLVM_LIBDIR --libdir)
cgc_llvm_config(llvm_archives --link-static --libfiles)
file(GLOB clang_archives ${CGC_LLVM_LIBDIR}/libclang[A-Z]*.a)
add_library(cgc_llvm INTERFACE)
target_include_directories(cgc_llvm SYSTEM INTERFACE ${llvm_include})
target_link_libraries(cgc_llvm INTERFACE -Wl,--start-group ${clang_archives} ${llvm_archives} -Wl,--end-group
                                         z zstd Threads::Threads ${CMAKE_DL_LIBS})
