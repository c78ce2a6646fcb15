cmake_minimum_required(VERSION 3.25)
project(jit_app LANGUAGES CXX)

find_package(cgc REQUIRED)

add_executable(jit_app main.cpp)
target_link_libraries(jit_app PRIVATE cgc::jit cgc::cpu)
