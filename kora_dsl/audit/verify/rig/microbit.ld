/* The regions are roomier than the chip's, so that `kora verify` can measure a misfit and say so. */
MEMORY {
  FLASH (rx) : ORIGIN = 0, LENGTH = 256M
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 16M
}

SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
  .data : { *(.data*) *(.bss*) *(COMMON) } > RAM
}
