{
  # Off for users, whose compiler may have warnings that ours lacks. Set by GYP_DEFINES=werror=1.
  "variables": {"werror%": 0},
  "targets": [
    {
      "target_name": "hoststate",
      "sources": ["<!@(node scripts/sources.cjs)"],
      "include_dirs": ["native", "<!(node -p \"require('node-addon-api').include_dir\")"],
      "defines": [
        "NAPI_VERSION=8",
        "NAPI_CPP_EXCEPTIONS",
        "NODE_ADDON_API_DISABLE_DEPRECATED",
        "NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS"
      ],
      "cflags!": ["-fno-exceptions", "-O3"],
      "cflags_cc!": ["-fno-exceptions"],
      "cflags_cc": ["-std=gnu++17", "-O2", "-fvisibility=hidden", "-Wall", "-Wextra"],
      "conditions": [["werror==1", {"cflags_cc": ["-Werror"]}]],
      # An abandoned thread outlives its environment, so its code must stay mapped.
      "ldflags": ["-Wl,-z,nodelete"],
      "libraries": ["-ldl"]
    }
  ]
}
