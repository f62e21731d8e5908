delete from analysis_segment_dates where analysis = %(analysis)s
