/* What a test program needs of the machine under it. Mixed case keeps these names apart from any model's. */
#ifndef KORA_RIG_H_INCLUDED
#define KORA_RIG_H_INCLUDED

#include <stdint.h>

/* The program: it takes the rows, and puts its answers. */
void RigRun(void);

/* Little-endian, as every supported machine is. */
void RigTake(void *to, unsigned size);
void RigPut(uint32_t value, unsigned size);

#if defined(__AVR__)
#include <avr/io.h>
#define RigStackTop() ((volatile uint8_t *)SP + 1)

/* A call that overflows the 16-bit timer is timed again, in steps of 256 cycles. */
#define RigTime(cycles, call) do { \
        TCCR1B = 1, TCNT1 = 0, TIFR1 = 1 << TOV1; \
        uint16_t before = TCNT1, start = TCNT1; \
        call; \
        cycles = (uint16_t)(TCNT1 - start - (start - before)); \
        if (TIFR1 & 1 << TOV1) { \
            TCCR1B = 4, TCNT1 = 0; \
            call; \
            cycles = (uint32_t)TCNT1 * 256; \
        } \
    } while (0)
#else
#define RigTime(cycles, call) do { cycles = 0; call; } while (0)
#ifdef RIG_CORTEX_M
#define RigStackTop() __extension__({ volatile uint8_t *top; __asm__ volatile("mov %0, sp" : "=r"(top)); top; })
#else
volatile uint8_t *RigStackTop(void);
#endif
#endif

/* Paints the free stack, makes the call, and finds the deepest byte that changed. */
#define RigMeasure(cycles, depth, window, paint, call) do { \
        volatile uint8_t *stack = RigStackTop(); \
        for (depth = (window); depth > 0; depth--) *(stack - depth) = (paint); \
        RigTime(cycles, call); \
        for (depth = (window); depth > 0 && *(stack - depth) == (paint); depth--) {} \
    } while (0)

#endif
