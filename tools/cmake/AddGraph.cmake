# cgc_add_graph(NAME SOURCE file.cg [GRAPH name] [VALUES name=value...] [ARCHITECTURES 80 90...] [LIKE target]
#               [INCLUDE_DIRECTORIES folder...] [DEFINITIONS name=value...] [SCHEDULE file] [OPTIONS flag...])
# cgc_add_graph(NAME SOURCE file.cu [FUNCTION name] ...)
#
# Makes a library NAME whose header "NAME.cg.hpp" holds the compiled graph and a typed class, cgc::graphs::NAME.
cmake_policy(PUSH)
cmake_policy(VERSION 3.21...3.25)

# Appends to `flags` each item of the list named `items`, after `flag`. A generator expression may give any number of
# items, and the list may have split it at its semicolons. With FOLDERS, a relative path is made absolute.
function(_cgc_append_flags flag items)
    set(item "")
    foreach(piece IN LISTS ${items})
        string(APPEND item "${piece}")
        string(REGEX MATCHALL "\\$<" opened "${item}")
        string(REGEX MATCHALL ">" closed "${item}")
        list(LENGTH opened opened)
        list(LENGTH closed closed)
        if(opened GREATER closed)
            string(APPEND item ";")
            continue()
        elseif(item STREQUAL "")
            continue()
        endif()
        if("FOLDERS" IN_LIST ARGN AND NOT item MATCHES "^\\$<")
            cmake_path(ABSOLUTE_PATH item NORMALIZE)
        endif()
        if(opened EQUAL 0)
            list(APPEND flags "${flag}${item}")
        else()
            # $<1:…> keeps a comma from ending the argument.
            set(joined "$<JOIN:$<1:${item}>,$<SEMICOLON>${flag}>")
            list(APPEND flags "$<$<NOT:$<STREQUAL:${joined},>>:${flag}${joined}>")
        endif()
        set(item "")
    endforeach()
    if(NOT item STREQUAL "")
        message(FATAL_ERROR "cgc_add_graph(${name}): a generator expression has no closing '>': ${item}")
    endif()
    set(flags "${flags}" PARENT_SCOPE)
endfunction()

# Writes a target's include folders and definitions, with those that its libraries pass on to it, as options for cgc,
# and sets `options_file`. A command line won't do, since there `$<COMPILE_LANGUAGE:CUDA>` is false.
function(_cgc_write_options_like target folder)
    # One that compiles nothing has only what it passes on itself.
    set(is_interface "$<STREQUAL:$<TARGET_PROPERTY:${target},TYPE>,INTERFACE_LIBRARY>")
    set(prefix "$<$<OR:${is_interface},$<BOOL:$<TARGET_PROPERTY:${target},IMPORTED>>>:INTERFACE_>")
    set(content "")
    set(flags -I -D)
    set(properties INCLUDE_DIRECTORIES COMPILE_DEFINITIONS)
    foreach(flag property IN ZIP_LISTS flags properties)
        set(joined "$<JOIN:$<REMOVE_DUPLICATES:$<TARGET_PROPERTY:${target},${prefix}${property}>>,\n${flag}>")
        string(APPEND content "$<$<NOT:$<STREQUAL:${joined},>>:${flag}${joined}\n>")
    endforeach()

    get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
    set(condition 1)
    foreach(language C CXX CUDA)
        if(language IN_LIST languages)
            set(condition "$<COMPILE_LANGUAGE:${language}>")
        endif()
    endforeach()
    set(path "${folder}/options$<CONFIG>.txt")
    file(GENERATE OUTPUT "${path}" CONTENT "${content}" CONDITION "${condition}")
    set(options_file "${path}" PARENT_SCOPE)
endfunction()

function(cgc_add_graph name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "SOURCE;GRAPH;FUNCTION;LIKE;SCHEDULE"
                          "VALUES;ARCHITECTURES;INCLUDE_DIRECTORIES;DEFINITIONS;OPTIONS")
    if(DEFINED arg_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "cgc_add_graph(${name}): unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
    elseif(NOT arg_SOURCE)
        message(FATAL_ERROR "cgc_add_graph(${name}) needs SOURCE file.cg or file.cu")
    endif()

    cmake_path(ABSOLUTE_PATH arg_SOURCE NORMALIZE)
    string(MAKE_C_IDENTIFIER ${name} class)
    set(folder ${CMAKE_CURRENT_BINARY_DIR}/cgc/${name})
    set(flags ${arg_VALUES} --class ${class})
    if(arg_GRAPH)
        list(APPEND flags --graph ${arg_GRAPH})
    endif()
    if(arg_FUNCTION)
        list(APPEND flags "--function=${arg_FUNCTION}")
    endif()
    set(schedule "")
    if(arg_SCHEDULE)
        cmake_path(ABSOLUTE_PATH arg_SCHEDULE NORMALIZE)
        list(APPEND flags "--schedule=${arg_SCHEDULE}")
        # One that is missing is only a warning, and is noticed when it appears.
        string(REGEX REPLACE "([[*?])" "[\\1]" pattern "${arg_SCHEDULE}")
        file(GLOB schedule CONFIGURE_DEPENDS "${pattern}")
    endif()
    # As in CMAKE_CUDA_ARCHITECTURES.
    string(REPLACE "-real" "" arg_ARCHITECTURES "${arg_ARCHITECTURES}")
    string(REGEX REPLACE "([0-9]+[af]?)-virtual" "compute_\\1" arg_ARCHITECTURES "${arg_ARCHITECTURES}")
    _cgc_append_flags(--arch= arg_ARCHITECTURES)
    _cgc_append_flags(-I arg_INCLUDE_DIRECTORIES FOLDERS)
    set(options_file "")
    if(arg_LIKE)
        # The graph's own folders are searched first, and its own definitions come last, so they win.
        _cgc_write_options_like(${arg_LIKE} ${folder})
        list(APPEND flags "--options-file=${options_file}")
    endif()
    _cgc_append_flags(-D arg_DEFINITIONS)

    set(header ${folder}/${name}.cg.hpp)
    file(MAKE_DIRECTORY ${folder})
    # Run beside the source, so that the file names in the graph's messages don't say where the project lives.
    cmake_path(GET arg_SOURCE PARENT_PATH source_folder)
    cmake_path(GET arg_SOURCE FILENAME source_name)
    add_custom_command(OUTPUT ${header}
                       COMMAND CGC_DEPFILE_STYLE=ninja $<TARGET_FILE:cgc::cgc> compile ./${source_name} "${flags}"
                               "${arg_OPTIONS}" --emit header -o ${header} -MF ${header}.d
                       WORKING_DIRECTORY ${source_folder}
                       DEPENDS ${arg_SOURCE} ${schedule} ${options_file} cgc::cgc $<TARGET_FILE:cgc::compiler>
                       DEPFILE ${header}.d
                       COMMENT "Compiling graph ${name}"
                       COMMAND_EXPAND_LISTS VERBATIM)
    add_library(${name} INTERFACE ${header})
    target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${folder}>)
    target_link_libraries(${name} INTERFACE cgc::runtime)
endfunction()

cmake_policy(POP)
