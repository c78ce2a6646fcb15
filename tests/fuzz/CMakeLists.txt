# Each NAME.cpp is a libFuzzer target, cgc_fuzz_NAME, built with only the reader that NAME_sources lists.
set(npy_sources tools/cgc/arrays/npy.cpp runtime/format/scalar.cpp)
set(cg_sources grammar/*.cpp)
set(cgb_sources runtime/format/*.cpp)
set(schedule_sources runtime/tune/schedule.cpp)

file(GLOB fuzzers CONFIGURE_DEPENDS *.cpp)
if(NOT CGC_FUZZ)
    # Compiled all the same, so that they keep up with the readers.
    add_library(cgc_fuzzers OBJECT ${fuzzers})
    target_link_libraries(cgc_fuzzers PRIVATE cgc_test_libraries)
    return()
endif()

set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
foreach(fuzzer IN LISTS fuzzers)
    cmake_path(GET fuzzer STEM name)
    list(TRANSFORM ${name}_sources PREPEND ${PROJECT_SOURCE_DIR}/)
    file(GLOB sources ${${name}_sources})
    add_executable(cgc_fuzz_${name} ${fuzzer} ${sources})
    add_dependencies(cgc_fuzz_${name} cgc_format)  # for its generated header
    target_include_directories(cgc_fuzz_${name} PRIVATE $<TARGET_PROPERTY:cgc_format,INCLUDE_DIRECTORIES>)
    target_compile_options(cgc_fuzz_${name} PRIVATE -O1 -g ${sanitizers})
    target_link_options(cgc_fuzz_${name} PRIVATE ${sanitizers})
    target_link_libraries(cgc_fuzz_${name} PRIVATE fmt::fmt-header-only Boost::headers)
endforeach()
