# An application of cgc's, built by run.sh.
cmake_minimum_required(VERSION 3.25)
project(package_test LANGUAGES CXX)

if(CGC_CHECKOUT)
    include(FetchContent)
    FetchContent_Declare(cgc SOURCE_DIR ${CGC_CHECKOUT})
    FetchContent_MakeAvailable(cgc)
else()
    find_package(cgc 0.1 REQUIRED COMPONENTS runtime jit ${MORE_COMPONENTS} OPTIONAL_COMPONENTS teapot)
    if(NOT cgc_jit_FOUND OR cgc_teapot_FOUND)
        message(FATAL_ERROR "the wrong components were found")
    endif()
endif()

cgc_add_graph(moving SOURCE typed.cg GRAPH advance VALUES k=2 ARCHITECTURES 90 90-virtual
              INCLUDE_DIRECTORIES "more, odd: headers" $<$<CONFIG:Never>:/nowhere> "$<1:${PROJECT_SOURCE_DIR}>/a,b"
              DEFINITIONS $<$<CONFIG:Never>:GAIN=0> $<1:GAIN=TEN;TEN=PICK> "PICK=(2>1?10:0)" OPTIONS -O1)
cgc_add_graph(here SOURCE typed.cg GRAPH other VALUES k=2 ARCHITECTURES native INCLUDE_DIRECTORIES "more, odd: headers")
cgc_add_graph(tuned SOURCE typed.cg GRAPH other VALUES k=2 ARCHITECTURES 90 INCLUDE_DIRECTORIES "more, odd: headers"
              SCHEDULE "other [1].schedule")
add_library(settings INTERFACE)
target_include_directories(settings INTERFACE "more, odd: headers")
target_compile_definitions(settings INTERFACE $<$<COMPILE_LANGUAGE:CXX>:COPIES=3> "SCALE=(2>1?1:0)" WIDTH=1)
cgc_add_graph(spreading SOURCE spread.cu FUNCTION spread LIKE typed DEFINITIONS WIDTH=5 VALUES n=7 ARCHITECTURES 90
              OPTIONS -O1)
add_executable(typed typed.cpp)
target_compile_options(typed PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wno-overlength-strings -Werror)
target_link_libraries(typed PRIVATE moving spreading settings cgc::jit cgc::cpu)
