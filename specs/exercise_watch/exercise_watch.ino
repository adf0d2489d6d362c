// Names the exercise every 1.28 seconds, on an Arduino Uno with an MPU-6050. Put the rules beside this file first:
//   kora train specs/exercise.kora --out specs/exercise_watch
// Those rules come from another device. For real use, set LOGGING, record your own data, and train on that.
#include <Wire.h>
#include "exercise.h"

const bool LOGGING = false;
const uint8_t SENSOR = 0x68;
const uint8_t FILTER = 0x1A, GYRO_RANGE = 0x1B, ACCELEROMETER_RANGE = 0x1C, READINGS = 0x3B, POWER = 0x6B;
const unsigned long PERIOD = 1000000000L / EXERCISE_MILLIHERTZ;  // in microseconds

exercise_state state;
unsigned long due;

void setRegister(uint8_t address, uint8_t value) {
  Wire.beginTransmission(SENSOR);
  Wire.write(address);
  Wire.write(value);
  Wire.endTransmission();
}

// In the spec's unit. A reading past the spec's range counts as its end, and so as saturation.
int16_t nextReading(long per4096Counts, long limit) {
  uint8_t high = Wire.read(), low = Wire.read();
  long value = ((int16_t)word(high, low) * per4096Counts + 2048) >> 12;
  return constrain(value, -limit, limit);
}

exercise_sample readSample() {
  exercise_sample sample = {EXERCISE_NO_AX_SAMPLE, EXERCISE_NO_AY_SAMPLE, EXERCISE_NO_AZ_SAMPLE,
                            EXERCISE_NO_WX_SAMPLE, EXERCISE_NO_WY_SAMPLE, EXERCISE_NO_WZ_SAMPLE};
  Wire.beginTransmission(SENSOR);
  Wire.write(READINGS);
  if (Wire.endTransmission(false) != 0 || Wire.requestFrom(SENSOR, (uint8_t)14) != 14) return sample;  // gaps
  sample.ax = nextReading(1000, 8000);
  sample.ay = nextReading(1000, 8000);
  sample.az = nextReading(1000, 8000);
  nextReading(0, 0);  // the temperature
  sample.wx = nextReading(4359, 30000);
  sample.wy = nextReading(4359, 30000);
  sample.wz = nextReading(4359, 30000);
  return sample;
}

void logSample(const exercise_sample &sample) {
  const int16_t values[] = {sample.ax, sample.ay, sample.az, sample.wx, sample.wy, sample.wz};
  for (uint8_t at = 0; at < 6; at++) {
    if (values[at] != EXERCISE_NO_AX_SAMPLE) Serial.print(values[at]);  // a gap is an empty cell
    Serial.print(at < 5 ? ',' : '\n');
  }
}

void setup() {
  Serial.begin(115200);
  Wire.begin();
  Wire.setWireTimeout();
  setRegister(POWER, 0);
  setRegister(FILTER, 4);                  // below 21 Hz
  setRegister(GYRO_RANGE, 0x18);           // 2000 degrees a second
  setRegister(ACCELEROMETER_RANGE, 0x10);  // 8 g
  if (LOGGING) Serial.println(F("ax,ay,az,wx,wy,wz"));
  exercise_reset(&state);
  due = micros();
}

void loop() {
  while ((long)(micros() - due) < 0) {}
  due += PERIOD;
  exercise_sample sample = readSample();
  if (LOGGING) return logSample(sample);

  exercise_class answer = exercise_push(&state, &sample);
  if (answer == EXERCISE_ABSTAIN) {
    Serial.println(F("no answer"));
  } else if (answer != EXERCISE_WAIT) {
    Serial.println((const __FlashStringHelper *)exercise_label(answer));
  }
}
