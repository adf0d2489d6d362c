/* Stands in for firmware: it judges one reading, and prints the answer. */
#include <stdio.h>

#include "pump.h"

/* This program fills four fields. The build stops if retrained rules read any other. */
#if PUMP_INPUTS_READ != PUMP_READS_SPEED + PUMP_READS_LEVEL + PUMP_READS_CREST + PUMP_READS_TEMP
#error "the rules read an input that this firmware does not fill"
#endif

int main(void)
{
    pump_input x;
    pump_clear(&x);
    x.speed = PUMP_SPEED_HIGH;
    x.level = 70;
    x.crest = 3.9f;
    x.temp = 66.5f;
    const pump_class state = pump_predict(&x);
    puts(state < 0 ? "no answer" : pump_label(state));
    return 0;
}
