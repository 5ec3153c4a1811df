#include "export/formats.h"

#include "profile/caveats.h"

enum usp_status usp_export_profile(const struct usp_export *job, struct usp_profile **out, struct usp_error *err)
{
	USP_TRY(usp_profile_create(job->trace, job->symbolizer, &job->profile, out, err));
	usp_profile_explain(*out, job->profile.all_events, &job->notices);
	return USP_OK;
}

enum usp_status usp_export_activity(const struct usp_export *job, struct usp_activity_options options,
				    struct usp_activity *out, struct usp_error *err)
{
	options.named_spans = job->named_spans;
	USP_TRY(usp_activity_read(job->trace, job->symbolizer, &options, out, err));
	usp_profile_explain(out->profile, options.profile.all_events, &job->notices);
	usp_activity_explain(out, job->trace, &job->notices);
	return USP_OK;
}
