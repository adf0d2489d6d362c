/* Runs an AVR program in simavr's library, and prints what it sends to its first serial port.
 * The `simavr` command is not used, because after a crash it waits for a debugger on every network interface.
 * Usage: simulator CHIP FLASH_IMAGE
 */
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

/* From sim_avr.h, so that only the library need be installed. */
typedef struct avr_t avr_t;
enum { RUNNING = 2, DONE = 6 };
avr_t *avr_make_mcu_by_name(const char *name);
int avr_init(avr_t *avr);
void avr_loadcode(avr_t *avr, uint8_t *code, uint32_t size, uint32_t address);
int avr_run(avr_t *avr);
void avr_register_io_write(avr_t *avr, uint16_t address, void (*write)(avr_t *, uint16_t, uint8_t, void *), void *);
void avr_global_logger_set(void (*logger)(avr_t *, int level, const char *format, va_list));

enum { SERIAL_DATA = 0xC6, MOST_SILENT_STEPS = 200000000 };

static long silent_steps;

static void send(avr_t *avr, uint16_t address, uint8_t byte, void *unused)
{
    putchar(byte);
    silent_steps = 0;
}

static void ignore(avr_t *avr, int level, const char *format, va_list arguments) {}

int main(int count, char **arguments)
{
    static uint8_t image[256 * 1024];
    avr_global_logger_set(ignore);
    avr_t *avr = count == 3 ? avr_make_mcu_by_name(arguments[1]) : NULL;
    FILE *file = avr ? fopen(arguments[2], "rb") : NULL;
    if (!file || avr_init(avr)) return puts("error: simavr could not load the program"), 1;
    avr_loadcode(avr, image, (uint32_t)fread(image, 1, sizeof image, file), 0);
    avr_register_io_write(avr, SERIAL_DATA, send, NULL);
    int state;
    while ((state = avr_run(avr)) == RUNNING) {
        if (++silent_steps > MOST_SILENT_STEPS) return puts("\nerror: it is in an endless loop"), 1;
    }
    return state == DONE ? 0 : (puts("\nerror: it crashed"), 1);
}
