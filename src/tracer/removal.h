/* Deleting what the tracer wrote, and nothing else. Links are not followed. A folder goes if that leaves it empty. */
#pragma once

/** The metadata and the streams of one trace. */
void usp_remove_trace(const char *folder);

/** The traces that processes wrote within a folder. */
void usp_remove_process_traces(const char *folder);
