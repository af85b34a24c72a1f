#pragma once

/* Marks a declaration that the shared libraries export. */
#define COVEY_API __attribute__((visibility("default")))
