-- One row per funnel that the steps file had when a run last applied it.
select funnel from steps_file_funnels;
