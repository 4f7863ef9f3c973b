// The compiler's flags, for binding.gyp, CMakeLists.txt and `hoststate build`.
//   node flags.cjs LIST...   prints those lists, one flag a line
const for32Bits = ['-D_TIME_BITS=64'];

module.exports = {
  // Times past 2038, from glibc 2.34 on.
  for32Bits,
  defines: [
    'NAPI_VERSION=8',
    'NAPI_CPP_EXCEPTIONS',
    'NODE_ADDON_API_DISABLE_DEPRECATED',
    'NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS',
  ],
  compile: [
    ...['-std=gnu++17', '-O2', '-fvisibility=hidden', '-Wall', '-Wextra'],
    ...(['arm', 'ia32'].includes(process.arch) ? for32Bits : []),
  ],
  // An abandoned thread outlives its environment, so its code must stay mapped.
  link: ['-Wl,-z,nodelete'],
  libraries: ['-ldl'],
  // What node-gyp adds by itself, and the other two builds have to pass.
  implied: [
    '-fPIC',
    '-pthread',
    '-fno-rtti',
    '-fno-strict-aliasing',
    '-Wno-unused-parameter',
    '-D_FILE_OFFSET_BITS=64',
    '-DNODE_GYP_MODULE_NAME=hoststate',
  ],
};

if (require.main === module) {
  const names = process.argv.slice(2);
  console.log(names.flatMap((name) => module.exports[name]).join('\n'));
}
