# An application of cgc's, built by run.sh.
cmake_minimum_required(VERSION 3.25)
project(package_test LANGUAGES CXX)

if(CGC_CHECKOUT)
    include(FetchContent)
    FetchContent_Declare(cgc SOURCE_DIR ${CGC_CHECKOUT})
    FetchContent_MakeAvailable(cgc)
else()
    find_package(cgc 0.1 REQUIRED)
endif()

cgc_add_graph(moving SOURCE typed.cg GRAPH advance VALUES k=2 ARCHITECTURES 90 90-virtual
              INCLUDE_DIRECTORIES "more headers" DEFINITIONS GAIN=10 OPTIONS -O1)
add_executable(typed typed.cpp)
target_compile_options(typed PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wno-overlength-strings -Werror)
target_link_libraries(typed PRIVATE moving cgc::jit cgc::cpu)
