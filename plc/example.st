(* A whole program for OpenPLC: four gates with every sensor, and an encoder of 4 counts a mm.
   Put SorterLink.st before it in one file. Replace the inputs, outputs and distances with those of your line. *)

PROGRAM SorterLine
VAR
    CounterHigh AT %IW0 : WORD;  (* both words must come from the same moment *)
    CounterLow AT %IW1 : WORD;
    SafetyOk AT %IX0.0 : BOOL;
    GuardShut AT %IX0.1 : BOOL;
    Button AT %IX0.2 : BOOL;
    Key AT %IX0.3 : BOOL;
    EndEye AT %IX0.4 : BOOL;
    Full1 AT %IX1.0 : BOOL;
    Full2 AT %IX1.1 : BOOL;
    Full3 AT %IX1.2 : BOOL;
    Full4 AT %IX1.3 : BOOL;
    Eye1 AT %IX1.4 : BOOL;
    Eye2 AT %IX1.5 : BOOL;
    Eye3 AT %IX1.6 : BOOL;
    Eye4 AT %IX1.7 : BOOL;
    Home1 AT %IX2.0 : BOOL;
    Home2 AT %IX2.1 : BOOL;
    Home3 AT %IX2.2 : BOOL;
    Home4 AT %IX2.3 : BOOL;
    LaneEye1 AT %IX2.4 : BOOL;
    LaneEye2 AT %IX2.5 : BOOL;
    LaneEye3 AT %IX2.6 : BOOL;
    LaneEye4 AT %IX2.7 : BOOL;
    Valve1 AT %QX0.0 : BOOL;
    Valve2 AT %QX0.1 : BOOL;
    Valve3 AT %QX0.2 : BOOL;
    Valve4 AT %QX0.3 : BOOL;
    Motor AT %QX0.4 : BOOL;
    (* The holding registers, up to the last lane's return time *)
    R0 AT %QW0 : WORD;
    R1 AT %QW1 : WORD;
    R2 AT %QW2 : WORD;
    R3 AT %QW3 : WORD;
    R4 AT %QW4 : WORD;
    R5 AT %QW5 : WORD;
    R6 AT %QW6 : WORD;
    R7 AT %QW7 : WORD;
    R8 AT %QW8 : WORD;
    R9 AT %QW9 : WORD;
    R10 AT %QW10 : WORD;
    R11 AT %QW11 : WORD;
    R12 AT %QW12 : WORD;
    R13 AT %QW13 : WORD;
    R14 AT %QW14 : WORD;
    R15 AT %QW15 : WORD;
    R16 AT %QW16 : WORD;
    R17 AT %QW17 : WORD;
    R18 AT %QW18 : WORD;
    R19 AT %QW19 : WORD;
    R20 AT %QW20 : WORD;
    R21 AT %QW21 : WORD;
    R22 AT %QW22 : WORD;
    R23 AT %QW23 : WORD;
    R24 AT %QW24 : WORD;
    R25 AT %QW25 : WORD;
    R26 AT %QW26 : WORD;
    R27 AT %QW27 : WORD;
    R28 AT %QW28 : WORD;
    R29 AT %QW29 : WORD;
    R30 AT %QW30 : WORD;
    R31 AT %QW31 : WORD;
    R32 AT %QW32 : WORD;
    R33 AT %QW33 : WORD;
    R34 AT %QW34 : WORD;
    R35 AT %QW35 : WORD;
    R36 AT %QW36 : WORD;
    R37 AT %QW37 : WORD;
    R38 AT %QW38 : WORD;
    R39 AT %QW39 : WORD;
    R40 AT %QW40 : WORD;
    R41 AT %QW41 : WORD;
    R42 AT %QW42 : WORD;
    R43 AT %QW43 : WORD;
END_VAR
VAR
    Link : SorterLink;
    Ticks : UDINT;
    Command : ARRAY[20..39] OF WORD;
    EyeToGate : ARRAY[1..32] OF DINT := [4(1000), 28(0)];
    GateLength : ARRAY[1..32] OF DINT := [4(800), 28(0)];
    IsWired : ARRAY[1..32] OF BOOL := [4(TRUE), 28(FALSE)];
    Full : ARRAY[1..32] OF BOOL;
    Eye : ARRAY[1..32] OF BOOL;
    Home : ARRAY[1..32] OF BOOL;
    LaneEye : ARRAY[1..32] OF BOOL;
END_VAR

Ticks := Ticks + 10;  (* the task's interval; use a real millisecond clock if your PLC has one *)
Full[1] := Full1; Full[2] := Full2; Full[3] := Full3; Full[4] := Full4;
Eye[1] := Eye1; Eye[2] := Eye2; Eye[3] := Eye3; Eye[4] := Eye4;
Home[1] := Home1; Home[2] := Home2; Home[3] := Home3; Home[4] := Home4;
LaneEye[1] := LaneEye1; LaneEye[2] := LaneEye2; LaneEye[3] := LaneEye3; LaneEye[4] := LaneEye4;
Command[20] := R20; Command[21] := R21; Command[22] := R22; Command[23] := R23; Command[24] := R24;
Command[25] := R25; Command[26] := R26; Command[27] := R27; Command[28] := R28; Command[29] := R29;
Command[30] := R30; Command[31] := R31; Command[32] := R32; Command[33] := R33; Command[34] := R34;
Command[35] := R35; Command[36] := R36; Command[37] := R37; Command[38] := R38; Command[39] := R39;

Link(Lanes := 4, ScanMs := 10, RunBackCounts := 80, JumpCounts := 40, SlipCounts := 400, JamCounts := 6000,
     EyeCounts := EyeToGate, GateCounts := GateLength, HasHomeSwitch := IsWired, HasLaneEye := IsWired, HasEndEye := TRUE,
     ClockMs := Ticks, Encoder := SorterJoin(CounterHigh, CounterLow),
     EmergencyStop := NOT SafetyOk, GuardOpen := NOT GuardShut, ResetButton := Button, MaintenanceKey := Key,
     LaneFull := Full, EyeBlocked := Eye, GateHome := Home, LaneEyeBlocked := LaneEye, EndEyeBlocked := EndEye,
     CommandBlock := Command);

Motor := Link.BeltMayRun;
Valve1 := Link.Gate[1]; Valve2 := Link.Gate[2]; Valve3 := Link.Gate[3]; Valve4 := Link.Gate[4];
R0 := Link.StatusBlock[0]; R1 := Link.StatusBlock[1]; R2 := Link.StatusBlock[2]; R3 := Link.StatusBlock[3];
R4 := Link.StatusBlock[4]; R5 := Link.StatusBlock[5]; R6 := Link.StatusBlock[6]; R7 := Link.StatusBlock[7];
R8 := Link.StatusBlock[8]; R9 := Link.StatusBlock[9]; R10 := Link.StatusBlock[10]; R11 := Link.StatusBlock[11];
R12 := Link.StatusBlock[12]; R13 := Link.StatusBlock[13]; R14 := Link.StatusBlock[14]; R15 := Link.StatusBlock[15];
R16 := Link.StatusBlock[16]; R17 := Link.StatusBlock[17]; R18 := Link.StatusBlock[18]; R19 := Link.StatusBlock[19];
R40 := Link.ReturnTimes[40]; R41 := Link.ReturnTimes[41]; R42 := Link.ReturnTimes[42]; R43 := Link.ReturnTimes[43];
END_PROGRAM

CONFIGURATION Config0
    RESOURCE Res0 ON PLC
        TASK Cyclic(INTERVAL := T#10ms, PRIORITY := 0);
        PROGRAM Line WITH Cyclic : SorterLine;
    END_RESOURCE
END_CONFIGURATION
