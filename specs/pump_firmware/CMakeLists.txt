cmake_minimum_required(VERSION 3.20)
project(pump_firmware C)
find_program(KORA kora REQUIRED)

set(DATA ${CMAKE_CURRENT_SOURCE_DIR}/../data/pump.csv CACHE FILEPATH "The labelled rows")
set(DEVICE cortex-m CACHE STRING "What `kora verify` runs the rules on")
set(DEVICE_FLAGS "-mcpu=cortex-m0plus -Os" CACHE STRING "The flags that the firmware is built with")
set(SPEC ${CMAKE_CURRENT_SOURCE_DIR}/pump.kora)
set(RULES ${CMAKE_CURRENT_BINARY_DIR}/rules)
set(MODEL ${RULES}/pump.model.kora)

# Train again whenever the spec or the data changes.
add_custom_command(
  OUTPUT ${MODEL} ${RULES}/pump.c ${RULES}/pump.h
  COMMAND ${KORA} train ${SPEC} --data ${DATA} --out ${RULES}
  DEPENDS ${SPEC} ${DATA}
  VERBATIM)

add_executable(firmware main.c ${RULES}/pump.c)
target_include_directories(firmware PRIVATE ${RULES})

# Each gate exits with 1 on a miss.
enable_testing()
add_test(NAME accuracy COMMAND ${KORA} evaluate ${SPEC} --data ${DATA})
add_test(NAME device COMMAND ${KORA} verify ${MODEL} --data ${DATA} --on ${DEVICE} "--cflags=${DEVICE_FLAGS}")
