/* Input and output on the host, on a Cortex-M in QEMU and on an ATmega in simavr.
 * The host reads its rows from standard input, and a chip from its flash. Answers leave as lines of
 * hexadecimal that start with @, which tells them from what a simulator prints.
 */
#include "rig.h"

#if defined(__AVR__)
#include <avr/interrupt.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>

static const uint8_t rows[] PROGMEM = {
#include "rows.inc"
};
static const uint8_t *next = rows;

static uint8_t take(void) { return pgm_read_byte(next++); }

/* simavr takes each character at once, so there is no waiting for the line to be free. */
static void print(const char *text) { while (*text) UDR0 = *text++; }

#elif defined(RIG_CORTEX_M)
enum { WRITE_TEXT = 0x04, EXIT = 0x18, NORMAL_END = 0x20026, RUNTIME_ERROR = 0x20023 };

static const uint8_t rows[] = {
#include "rows.inc"
};
static uint32_t taken;

static uint8_t take(void) { return rows[taken++]; }

static void semihost(uint32_t operation, uintptr_t argument)
{
    register uint32_t r0 __asm__("r0") = operation;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
}

static void print(const char *text) { semihost(WRITE_TEXT, (uintptr_t)text); }

#else
#include <stdio.h>

static uint8_t take(void) { return (uint8_t)getchar(); }
static void print(const char *text) { fputs(text, stdout); }

/* The caller's stack ends above this frame's saved frame pointer and return address. */
volatile uint8_t *RigStackTop(void) { return (volatile uint8_t *)__builtin_frame_address(0) + 2 * sizeof(void *); }
#endif

static char line[68];
static uint8_t digits;

static void flush(void)
{
    line[0] = '@', line[digits + 1] = '\n', line[digits + 2] = 0;
    print(line);
    digits = 0;
}

static char hexadecimal(uint8_t nibble) { return (char)(nibble < 10 ? '0' + nibble : 'a' - 10 + nibble); }

void RigTake(void *to, unsigned size)
{
    uint8_t *bytes = (uint8_t *)to;
    while (size--) *bytes++ = take();
}

void RigPut(uint32_t value, unsigned size)
{
    for (; size > 0; size--, value >>= 8) {
        line[++digits] = hexadecimal(value >> 4 & 15);
        line[++digits] = hexadecimal(value & 15);
        if (digits == 64) flush();
    }
}

int main(void)
{
#ifdef __AVR__
    /* A crash often jumps to address 0, which starts the program again but leaves this register as it was. */
    if (GPIOR0++) {
        print("\nerror: it crashed, and started again\n");
        sei();
        sleep_mode(); /* any sleep but the last one is a failure */
    }
    UCSR0B = 1 << TXEN0;
#endif
    RigRun();
    flush();
#ifdef __AVR__
    cli(); /* simavr ends when the chip sleeps with no way to wake */
    sleep_mode();
#endif
    return 0;
}

#ifdef RIG_CORTEX_M
/* QEMU clears the RAM and loads its initial data, so there is nothing to set up. */
static void reset(void)
{
#ifdef __ARM_FP
    *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* turns the floating-point unit on */
    __asm__ volatile("dsb; isb" ::: "memory");
#endif
    int (*volatile start)(void) = main; /* not inlined, so that nothing uses that unit sooner */
    start(), semihost(EXIT, NORMAL_END);
}

static void fault(void) { print("\nerror: it crashed\n"), semihost(EXIT, RUNTIME_ERROR); }

__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    (void (*)(void))0x20004000, reset, fault, fault
};
#endif
