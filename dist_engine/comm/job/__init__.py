"""This process as a rank of a job: joining it, dividing a host's cores, and ending it on a failure."""
