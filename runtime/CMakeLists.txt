add_library(cgc_format STATIC)
cgc_add_folders(cgc_format format)

add_library(cgc_runtime STATIC)
cgc_add_folders(cgc_runtime core gpu)
target_link_libraries(cgc_runtime PUBLIC cgc_format PRIVATE $<BUILD_INTERFACE:cgc_cuda_headers> ${CMAKE_DL_LIBS})
add_library(cgc::runtime ALIAS cgc_runtime)

add_subdirectory(cpu)
