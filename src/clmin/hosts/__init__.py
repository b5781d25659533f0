"""Where replays run: this machine, an emulator, ssh and adb targets, and Dask workers."""
