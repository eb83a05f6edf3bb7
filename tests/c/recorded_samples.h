/* Samples from real cores, in ticks. */
#ifndef ROOFBENCH_TESTS_RECORDED_SAMPLES_H
#define ROOFBENCH_TESTS_RECORDED_SAMPLES_H

#include "clock/estimator.h"

enum { RECORDED = 8 };

/* A Zen 3 guest, whose clock moves in steps of 24.5 ticks. The subject is a loop of nops that takes 1,500
 * cycles more at its longer length. The short chain had 20 multiplies, so 45 ticks are added for the rest. */
#define ZEN(short_run, long_run, short_chain, long_chain, stores, issue)                                     \
    {short_run, long_run, short_chain + 45, long_chain, {stores, issue, 0}, 0}
static const rb_sample ZEN_ALONE[] = {
    ZEN(220, 1347, 98, 1201, 319, 294),  ZEN(221, 1372, 98, 1200, 319, 294),
    ZEN(220, 1372, 122, 1176, 319, 294), ZEN(221, 1348, 98, 1201, 319, 318),
    ZEN(221, 1372, 123, 1200, 318, 318), ZEN(220, 1347, 122, 1201, 318, 294),
    ZEN(221, 1348, 123, 1176, 318, 294), ZEN(220, 1347, 122, 1201, 318, 294),
};
static const rb_sample ZEN_BUSY_SIBLING[] = {
    ZEN(294, 2328, 122, 1176, 515, 612), ZEN(343, 1911, 98, 1201, 515, 515),
    ZEN(343, 2303, 122, 1201, 514, 514), ZEN(368, 2229, 98, 1200, 490, 514),
    ZEN(343, 2230, 122, 1176, 490, 515), ZEN(367, 2352, 123, 1176, 515, 515),
    ZEN(368, 2254, 98, 1200, 515, 539),  ZEN(343, 2401, 123, 1176, 490, 539),
};
static const rb_clock ZEN_CLOCK = {RB_CLOCK_TIMESTAMP, 3, 0, 24.5, true, 3};

/* A Sapphire Rapids guest, whose queue holds 112 stores. The subject is the known mix. */
static const rb_sample XEON_ALONE[] = {
    {140, 1096, 154, 1220, {318, 306, 192}, 370}, {122, 1062, 152, 1220, {318, 308, 192}, 368},
    {122, 1060, 152, 1218, {316, 308, 190}, 366}, {122, 1062, 156, 1216, {316, 306, 190}, 366},
    {124, 1058, 154, 1216, {314, 306, 190}, 370}, {124, 1058, 152, 1216, {312, 306, 192}, 366},
    {122, 1058, 152, 1212, {312, 306, 192}, 368}, {122, 1056, 152, 1214, {312, 306, 192}, 368},
};
static const rb_sample XEON_BUSY_SIBLING[] = {
    {160, 1492, 176, 1288, {600, 520, 368}, 404}, {156, 1550, 174, 1290, {600, 528, 368}, 404},
    {194, 1472, 180, 1276, {530, 552, 354}, 400}, {198, 1432, 176, 1280, {480, 564, 354}, 386},
    {196, 1782, 192, 1286, {554, 564, 352}, 416}, {156, 1800, 188, 1280, {568, 500, 352}, 398},
    {206, 1766, 180, 1280, {596, 524, 376}, 402}, {202, 1782, 178, 1292, {644, 552, 376}, 396},
};
static const rb_sample XEON_STALLED_SIBLING[] = {
    {128, 1158, 158, 1228, {338, 362, 320}, 378}, {138, 1160, 154, 1228, {328, 344, 320}, 380},
    {150, 1144, 154, 1230, {350, 344, 318}, 380}, {148, 1142, 154, 1226, {350, 332, 318}, 392},
    {130, 1138, 156, 1230, {344, 332, 320}, 378}, {180, 1132, 160, 1238, {350, 332, 320}, 390},
    {198, 1320, 152, 1226, {350, 332, 326}, 378}, {196, 1192, 164, 1226, {340, 350, 326}, 390},
};
static const rb_clock XEON_CLOCK = {RB_CLOCK_TIMESTAMP, 3, 0, 2, true, 3};

#endif
