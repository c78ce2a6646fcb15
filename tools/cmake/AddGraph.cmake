# cgc_add_graph(NAME SOURCE file.cg [GRAPH name] [VALUES name=value...] [ARCHITECTURES 80 90...]
#               [INCLUDE_DIRECTORIES folder...] [DEFINITIONS name=value...] [OPTIONS flag...])
#
# Makes a library NAME whose header "NAME.cg.hpp" holds the compiled graph and a typed class, cgc::graphs::NAME.
cmake_policy(PUSH)
cmake_policy(VERSION 3.21...3.25)

function(cgc_add_graph name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "SOURCE;GRAPH"
                          "VALUES;ARCHITECTURES;INCLUDE_DIRECTORIES;DEFINITIONS;OPTIONS")
    if(DEFINED arg_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "cgc_add_graph(${name}): unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
    elseif(NOT arg_SOURCE)
        message(FATAL_ERROR "cgc_add_graph(${name}) needs SOURCE file.cg")
    endif()

    cmake_path(ABSOLUTE_PATH arg_SOURCE NORMALIZE)
    string(MAKE_C_IDENTIFIER ${name} class)
    set(flags ${arg_VALUES} --class ${class})
    if(arg_GRAPH)
        list(APPEND flags --graph ${arg_GRAPH})
    endif()
    foreach(architecture IN LISTS arg_ARCHITECTURES)
        # As in CMAKE_CUDA_ARCHITECTURES.
        string(REGEX REPLACE "-real$" "" architecture ${architecture})
        string(REGEX REPLACE "^(.*)-virtual$" "compute_\\1" architecture ${architecture})
        list(APPEND flags --arch ${architecture})
    endforeach()
    foreach(folder IN LISTS arg_INCLUDE_DIRECTORIES)
        if(NOT folder MATCHES "^\\$<")
            cmake_path(ABSOLUTE_PATH folder NORMALIZE)
        endif()
        list(APPEND flags "$<$<BOOL:${folder}>:-I$<JOIN:${folder},$<SEMICOLON>-I>>")
    endforeach()
    list(TRANSFORM arg_DEFINITIONS PREPEND -D)

    set(folder ${CMAKE_CURRENT_BINARY_DIR}/cgc/${name})
    set(header ${folder}/${name}.cg.hpp)
    file(MAKE_DIRECTORY ${folder})
    # Run beside the source, so that the file names in the graph's messages don't say where the project lives.
    cmake_path(GET arg_SOURCE PARENT_PATH source_folder)
    cmake_path(GET arg_SOURCE FILENAME source_name)
    add_custom_command(OUTPUT ${header}
                       COMMAND cgc::cgc compile ./${source_name} "${flags}" ${arg_DEFINITIONS} ${arg_OPTIONS}
                               --emit header -o ${header} -MF ${header}.d
                       WORKING_DIRECTORY ${source_folder}
                       DEPENDS ${arg_SOURCE} cgc::cgc $<TARGET_FILE:cgc::compiler>
                       DEPFILE ${header}.d
                       COMMENT "Compiling graph ${name}"
                       COMMAND_EXPAND_LISTS VERBATIM)
    add_library(${name} INTERFACE ${header})
    target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${folder}>)
    target_link_libraries(${name} INTERFACE cgc::runtime)
endfunction()

cmake_policy(POP)
