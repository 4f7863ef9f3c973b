// native/packages/rpm.h
import type { NativeCall } from './call.js';

export const loadLibrpmCall: NativeCall<object, string> = {
  name: 'loadLibrpm',
  staysOutside: true,
};

export const queryRpmCall: NativeCall<{ directory: string; format: string }, string> = {
  name: 'queryRpm',
};
