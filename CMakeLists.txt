cmake_minimum_required(VERSION 3.25)
project(cgc VERSION 0.1.0 DESCRIPTION "The CUDA graph compiler" LANGUAGES C CXX)

option(CGC_BUILD_TESTS "Build cgc's tests" ${PROJECT_IS_TOP_LEVEL})
option(CGC_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(tools/cmake/Settings.cmake)
include(tools/cmake/Dependencies.cmake)

add_subdirectory(runtime)
add_subdirectory(grammar)
add_subdirectory(compiler)
add_subdirectory(tools)
if(CGC_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
