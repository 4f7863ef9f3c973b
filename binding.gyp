{
  # Off for users, whose compiler may have warnings that ours lacks. Set by GYP_DEFINES=werror=1.
  "variables": {"werror%": 0},
  "targets": [
    {
      "target_name": "hoststate",
      "sources": ["<!@(node scripts/sources.cjs)"],
      "include_dirs": ["native", "<!(node -p \"require('node-addon-api').include_dir\")"],
      "defines": ["<!@(node native/flags.cjs defines)"],
      "cflags!": ["-fno-exceptions", "-O3"],
      "cflags_cc!": ["-fno-exceptions"],
      "cflags_cc": ["<!@(node native/flags.cjs compile)"],
      "conditions": [["werror==1", {"cflags_cc": ["-Werror"]}]],
      "ldflags": ["<!@(node native/flags.cjs link)"],
      "libraries": ["<!@(node native/flags.cjs libraries)"]
    }
  ]
}
