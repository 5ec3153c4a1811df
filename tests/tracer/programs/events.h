/* Included by several files, in C and in C++. */
#pragma once

#include <errno.h>
#include <stdio.h>

#include <unspool/tracer.h>

USP_ENUM(level, int8_t, USP_RANGE("BELOW", -1000, -1), USP_VALUE("say \"hi\"\\\n", 0), USP_RANGE("REVERSED", 9, 5),
	 USP_RANGE("ABOVE", 1, 4), USP_VALUE("ONE", 1));
USP_ENUM(nothing, uint8_t, USP_RANGE("REVERSED", 2, 1));
USP_STRUCT(point, USP_I16(x), USP_F32(y), USP_STRING(label));
USP_STRUCT(shape, USP_STRUCT_FIELD(point, origin), USP_ARRAY(uint8_t, colour, 3), USP_SEQUENCE(double, sides),
	   USP_ENUM_FIELD(level, level));

USP_EVENT(test, numbers, "Each \"width\"\\\n*/", USP_I8(a), USP_I16(b), USP_I32(c), USP_I64(d), USP_U8(e), USP_U16(f),
	  USP_U32(g), USP_U64(h), USP_X8(i), USP_X16(j), USP_X32(k), USP_X64(l), USP_F32(m), USP_F64(n),
	  USP_ENUM_FIELD(level, event), USP_ENUM_FIELD(nothing, stream));
USP_EVENT(test, nested, "", USP_STRUCT_FIELD(shape, shape), USP_ARRAY(int32_t, pair, 2), USP_SEQUENCE(uint16_t, list));
USP_EVENT(test, text, "", USP_STRING(text));
USP_EVENT(test, count, "", USP_U64(n));
USP_EVENT(test, failure, "", USP_I32(errno), USP_SEQUENCE(uint8_t, stdin));
USP_EVENT(test, bare, "");
USP_SPAN(test, work, "", USP_I32(job));
