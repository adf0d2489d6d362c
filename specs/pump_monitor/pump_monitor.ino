// Judges a pump once a second, on an Arduino Uno. Put the rules beside this file first:
//   kora train specs/pump.kora --out specs/pump_monitor
#include "pump.h"

const uint8_t VIBRATION_PIN = A0;    // an accelerometer that rests at half the supply
const uint8_t THERMOMETER_PIN = A1;  // 10 mV a degree, from 500 mV at 0 °C
const uint8_t HIGH_SPEED_PIN = 2;
const int SAMPLES = 256;

// A reading at either end of the range means a broken wire or a short, not a measurement.
bool isAlive(int counts) { return counts > 0 && counts < 1023; }

void readVibration(pump_input *x) {
  long total = 0;
  int peak = 0;
  for (int sample = 0; sample < SAMPLES; sample++) {
    int counts = analogRead(VIBRATION_PIN);
    if (!isAlive(counts)) return;
    int swing = abs(counts - 512);
    total += swing;
    peak = max(peak, swing);
  }
  x->level = total / SAMPLES;
  if (total > 0) x->crest = (float)peak * SAMPLES / total;
}

void readTemperature(pump_input *x) {
  int counts = analogRead(THERMOMETER_PIN);
  if (isAlive(counts)) x->temp = counts * (500.0f / 1024) - 50;
}

void setup() {
  Serial.begin(9600);
  pinMode(HIGH_SPEED_PIN, INPUT);
  pinMode(LED_BUILTIN, OUTPUT);
}

void loop() {
  pump_input x;
  pump_clear(&x);  // whatever is not read stays a gap
  x.speed = digitalRead(HIGH_SPEED_PIN) ? PUMP_SPEED_HIGH : PUMP_SPEED_LOW;
  readVibration(&x);
  readTemperature(&x);

  pump_class state = pump_predict(&x);
  digitalWrite(LED_BUILTIN, state != PUMP_OK);
  if (state == PUMP_ABSTAIN || state == PUMP_INVALID) {
    Serial.println(F("no answer: check the sensors"));
  } else {
    Serial.println((const __FlashStringHelper *)pump_label(state));
  }
  delay(1000);
}
