# The addon through cmake-js, for sanitizer builds and compile_commands.json. Releases use binding.gyp.
#   npx cmake-js build --out build-cmake [--CDHOSTSTATE_SANITIZE=address,undefined]
cmake_minimum_required(VERSION 3.15)
project(hoststate CXX)

set(HOSTSTATE_SANITIZE "" CACHE STRING "The value of -fsanitize=, or empty")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(NOT CMAKE_JS_INC)
  message(FATAL_ERROR "Build this with cmake-js, which finds the Node-API headers")
endif()

function(ask_node variable)
  execute_process(COMMAND node ${ARGN} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
                  OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "node ${ARGN} failed: ${status}")
  endif()
  string(REPLACE "\n" ";" lines "${output}")
  set(${variable} "${lines}" PARENT_SCOPE)
endfunction()

ask_node(sources scripts/sources.cjs)
ask_node(defines native/flags.cjs defines)
ask_node(compile native/flags.cjs implied compile)
ask_node(link native/flags.cjs link)
ask_node(libraries native/flags.cjs libraries)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS native/flags.cjs)
# Only so that a file that comes or goes makes CMake ask for the list again.
file(GLOB_RECURSE watched CONFIGURE_DEPENDS native/*.cc)

add_library(hoststate MODULE ${sources})
set_target_properties(hoststate PROPERTIES PREFIX "" SUFFIX ".node")
target_include_directories(hoststate PRIVATE native)
target_include_directories(hoststate SYSTEM PRIVATE ${CMAKE_JS_INC})
target_compile_definitions(hoststate PRIVATE ${defines})
target_compile_options(hoststate PRIVATE ${compile})
target_link_options(hoststate PRIVATE ${link})
target_link_libraries(hoststate PRIVATE ${libraries} pthread)

if(HOSTSTATE_SANITIZE)
  # Unoptimized, so that no faulty access is optimized away; line tables suffice for a trace.
  target_compile_options(hoststate PRIVATE
    -fsanitize=${HOSTSTATE_SANITIZE} -fno-sanitize-recover=all -O0 -g1 -UNDEBUG -D_GLIBCXX_ASSERTIONS)
  # That check opens a pipe, and reports a fault where the process has no free fd.
  target_compile_options(hoststate PRIVATE -fno-sanitize=vptr)
  # Node exports its own copies of templates such as shared_ptr's, which are not instrumented.
  target_link_options(hoststate PRIVATE -fsanitize=${HOSTSTATE_SANITIZE} -Wl,-Bsymbolic)
else()
  target_compile_options(hoststate PRIVATE -Werror)
endif()
