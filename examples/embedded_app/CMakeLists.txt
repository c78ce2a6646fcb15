cmake_minimum_required(VERSION 3.25)
project(embedded_app LANGUAGES CXX)

find_package(cgc REQUIRED)
cgc_add_graph(peaks SOURCE peaks.cg VALUES n=4096 ARCHITECTURES 80 90 90-virtual)

add_executable(embedded_app main.cpp)
target_link_libraries(embedded_app PRIVATE peaks)
