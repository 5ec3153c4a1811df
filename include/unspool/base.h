/* What every other header shares: the version, statuses and errors. Part of libunspool-rt. */
#ifndef UNSPOOL_BASE_H
#define UNSPOOL_BASE_H

#define USP_VERSION "1.0.0"
#define USP_VERSION_NUMBER 10000 // Major * 10000 + minor * 100 + patch, for #if.
#define USP_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/** Values never change, and later releases may add more: treat any that is not USP_OK as a failure. */
enum usp_status {
	USP_OK = 0,
	USP_E_NOMEM = 1,
	USP_E_IO = 2,	   // A read, a write or another system call failed.
	USP_E_CORRUPT = 3, // The input is malformed.
	USP_E_UNSUPPORTED = 4,
	USP_E_INVALID = 5, // An argument is wrong.
	USP_E_NOT_FOUND = 6,
	USP_E_PERMISSION = 7,
	USP_E_LIMIT = 8,     // The input is past a documented limit.
	USP_E_TRUNCATED = 9, // The input was cut short.
	USP_E_EXISTS = 10,
	USP_E_NO_SYMBOLS = 11,
	USP_E_NO_BUILD_ID = 12,
	USP_E_BUILD_ID_MISMATCH = 13,
	USP_E_NO_SECTION = 14,
};

/** The caller's. A function that takes one accepts NULL, and writes it only on failure.
 *  This layout never changes. */
struct usp_error {
	enum usp_status status;
	char message[508]; // For a person: what failed, where and why. May hold any bytes of a path or an input.
};

/** A few static words for any status. Safe in a signal handler. */
USP_API const char *usp_status_text(enum usp_status status);

/** USP_VERSION of the library in use. */
USP_API const char *usp_version(void);

#ifdef __cplusplus
}
#endif
#endif
