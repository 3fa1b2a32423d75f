/* SPDX-License-Identifier: MIT */
#ifndef TWR_DOCTOR_PRINT_H
#define TWR_DOCTOR_PRINT_H

#include "doctor/bundle.h"

/* In 80 columns. It has colour only on a terminal, and then not if NO_COLOR is set. */
twr_report_printer twr_doctor_print;
/* The table of speeds alone. It prints nothing if no rail has been probed. */
twr_report_printer twr_doctor_print_speeds;
twr_report_printer twr_doctor_print_json;

#endif /* TWR_DOCTOR_PRINT_H */
